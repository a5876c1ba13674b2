"""`Module`: the frozen dataclass and pytree behind every bijector and distribution."""

import abc
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, broadcast_batches, split_shape
from bijectors.core.fields import (
    ParamSpec,
    checked_param,
    checked_static,
    param,
    recorded,
    show_array,
    static,
)

M = TypeVar("M", bound="Module")


# Not declared frozen, or type checkers would refuse assignments in `__init__`.
@dataclass_transform(eq_default=False, field_specifiers=(param, static, recorded))
class Module(abc.ABC):  # noqa: B024
    """A frozen dataclass that is a pytree, and whose leaves are all float arrays.

    Declare arrays with `param`, settings with `static`, and other modules, or tuples of them, with
    a plain annotation. Concrete arguments are checked when an instance is built, but not when JAX
    rebuilds one, because a gradient need not be a valid parameter. Instances hash by identity.

    A class may write its own `__init__`, and assign to its fields there as usual.

    Examples:
        >>> from bijectors import constraints
        >>> class Spring(Module):
        ...     stiffness: Array = param(constraints.positive, default=1.0)
        ...     name: str = static(default="coil")
        >>> Spring().replace(stiffness=2.5)
        Spring(stiffness=2.5, name='coil')
    """

    _dynamic: ClassVar[tuple[str, ...]] = ()
    _static: ClassVar[tuple[str, ...]] = ()
    _params: ClassVar[Mapping[str, ParamSpec]] = {}
    _unset: ClassVar[Mapping[str, Any]] = {}  # Fields that only fitting sets, and their defaults.
    _own_init: ClassVar[bool] = False
    # A model that holds a network is fitted in minibatches, and stopped early.
    _is_network: ClassVar[bool] = False
    # Whether the module only hands its condition, as it is, to its members.
    _passes_condition: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._own_init = cls._own_init or "__init__" in vars(cls)
        documentation = cls.__doc__
        dataclasses.dataclass(frozen=True, eq=False, repr=False, init=not cls._own_init)(cls)
        cls.__doc__ = documentation  # `dataclass` makes one up if there is none.
        cls.__setattr__ = _set_field  # type: ignore[method-assign, assignment]
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._static = tuple(f.name for f in fields if "static" in f.metadata)
        cls._dynamic = tuple(f.name for f in fields if "static" not in f.metadata)
        cls._unset = {f.name: f.default for f in fields if not f.init}
        cls._params = {f.name: f.metadata["param"] for f in fields if "param" in f.metadata}
        roles = [spec.role for spec in cls._params.values() if spec.role]
        if len(roles) > len(set(roles)):
            raise TypeError(f"{cls.__name__}: two fields have the same role.")
        if "__init__" in vars(cls):
            cls.__init__ = _then_check(cls.__init__)  # type: ignore[method-assign]
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )

    def replace(self, **fields: Any) -> Self:
        """A copy with the given fields changed, checked as a new instance would be."""
        return self._from_fields(fields_of(self) | fields)

    def _validate(self) -> None:  # noqa: B027
        """Raise if fields disagree with each other. Shapes are known; values may be traced."""

    def _readouts(self) -> Iterable[str]:
        """The paths of the arrays that start at 0, and while they are 0 silence a network."""
        return ()

    def _start(self, summary: Any) -> Self:
        """The module with parameters set from a `DataSummary` of what it is to produce."""
        return self

    @classmethod
    def _from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """A checked instance, built without `__init__`."""
        self = unchecked(cls, fields)
        with _building(self):
            self._check()
        return self

    def _check(self) -> None:
        for name, value in fields_of(self).items():
            label = f"{type(self).__name__}: {name}"
            if name in self._params:
                vars(self)[name] = checked_param(label, value, self._params[name])
            else:
                convert = checked_static if name in self._static else _checked_members
                vars(self)[name] = convert(label, value)
        self._validate()

    def _validate_tree(self) -> None:
        """Check this module and all inside it again, as `tree.map` does not.

        A module that holds stacked members overrides this to check each slice.
        """
        for member in members(children_of(self)):
            member._validate_tree()
        self._from_fields(fields_of(self))

    def _param_batch_shape(self, *, scalar: bool) -> Shape:
        """The broadcast of the parameters' batch axes; see `param` for `scalar`."""
        shapes = []
        for name, spec in self._params.items():
            ndims = spec.event_ndims
            if ndims is None and (scalar or spec.constraint.event_ndims):
                ndims = spec.constraint.event_ndims
            if ndims is not None:
                shapes.append(split_shape(jnp.shape(getattr(self, name)), ndims)[0])
        return broadcast_batches(self, *shapes)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(self)
        return [values[n] for n in self._dynamic], tuple([values[n] for n in self._static])

    def _flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        children, settings = self._flatten()
        keys = map(jax.tree_util.GetAttrKey, self._dynamic)
        return list(zip(keys, children, strict=True)), settings

    @classmethod
    def _unflatten(cls, settings: tuple[Any, ...], children: Iterable[Any]) -> Self:
        self = object.__new__(cls)
        vars(self).update(zip(cls._dynamic + cls._static, (*children, *settings), strict=True))
        return self

    def __repr__(self) -> str:
        parts = [f"{name}={_show(value)}" for name, value in set_fields_of(self).items()]
        return _bracket(f"{type(self).__name__}(", parts, ")")


_under_construction: set[int] = set()


@contextlib.contextmanager
def _building(module: Module) -> Iterator[None]:
    """Let the fields of `module` be assigned to."""
    outermost = id(module) not in _under_construction
    _under_construction.add(id(module))
    try:
        yield
    finally:
        if outermost:
            _under_construction.discard(id(module))


def _set_field(self: Module, name: str, value: Any) -> None:
    owner = type(self).__name__
    if id(self) not in _under_construction:
        raise dataclasses.FrozenInstanceError(
            f"{owner} is frozen, so {name} cannot be set. Use .replace({name}=...) for a copy."
        )
    if name not in self._dynamic + self._static:
        raise AttributeError(
            f"{owner} has no field {name}. Declare it in the class: as `{name}: Array = param()` "
            "for an array, with static() for a setting, or with a plain annotation for a module."
        )
    vars(self)[name] = value


def _then_check(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def __init__(self: Module, *args: Any, **kwargs: Any) -> None:
        with _building(self):
            init(self, *args, **kwargs)
            if type(self).__init__ is not __init__:  # This is a `super().__init__` call.
                return
            if unset := [name for name in self._dynamic + self._static if not hasattr(self, name)]:
                raise TypeError(f"{type(self).__name__}.__init__ did not set the fields {unset}.")
            self._check()

    return __init__


def _is_module(value: Any) -> bool:
    return isinstance(value, Module)


def members(tree: Any) -> Iterator[Module]:
    """The outermost modules in a pytree."""
    return filter(_is_module, jax.tree.leaves(tree, is_leaf=_is_module))


def named_members(module: Module) -> dict[str, Module]:
    """The outermost modules in a module's fields, by the prefixes of their paths."""
    leaves = jax.tree.leaves_with_path(dynamic_fields_of(module), _is_module)
    return {
        jax.tree_util.keystr(keys, simple=True, separator=".") + ".": leaf
        for keys, leaf in leaves
        if _is_module(leaf)
    }


def all_modules(module: Module, prefix: str = "") -> Iterator[tuple[str, Module]]:
    """A module and all that are inside it, with the prefixes of their paths."""
    yield prefix, module
    for name, member in named_members(module).items():
        yield from all_modules(member, prefix + name)


def with_members(module: M, new: Mapping[str, Module]) -> M:
    """`module`, unchecked, with other modules at these prefixes, which may be at any depth."""

    def update(keys: Any, node: Any) -> Any:
        at = jax.tree_util.keystr(keys, simple=True, separator=".") + "."
        inside = {path.removeprefix(at): x for path, x in new.items() if path.startswith(at)}
        return with_members(node, inside) if inside else node

    if "" in new:
        return new[""]  # type: ignore[return-value]
    fields = jax.tree.map_with_path(update, dynamic_fields_of(module), is_leaf=_is_module)
    return replace_unchecked(module, **fields)


def fields_of(module: Module) -> dict[str, Any]:
    """Every field by name: those that hold arrays, and then the static ones."""
    return {name: getattr(module, name) for name in module._dynamic + module._static}


def set_fields_of(module: Module) -> dict[str, Any]:
    """`fields_of`, less those that only fitting sets and has not."""
    fields = fields_of(module).items()
    return {name: x for name, x in fields if x is not None or name not in module._unset}


def dynamic_fields_of(module: Module) -> dict[str, Any]:
    """The fields that are not static, by name."""
    return {name: getattr(module, name) for name in module._dynamic}


def children_of(module: Module) -> list[Any]:
    """The values of the fields that are not static."""
    return [getattr(module, name) for name in module._dynamic]


def unchecked(cls: type[M], fields: Mapping[str, Any]) -> M:
    """An instance with these fields as they are, which may be traced or invalid."""
    names, fields = cls._dynamic + cls._static, {**cls._unset, **fields}
    if wrong := sorted(set(fields) ^ set(names)):
        raise TypeError(f"{cls.__name__} has the fields {list(names)}; check {wrong}.")
    module = object.__new__(cls)
    vars(module).update(fields)
    return module


def replace_unchecked(module: M, **fields: Any) -> M:
    """`module.replace` without its checks and conversions."""
    return unchecked(type(module), fields_of(module) | fields)


def holds_network(tree: Any) -> bool:
    """Whether any module in `tree` says that it is a network."""
    return any(m._is_network or holds_network(children_of(m)) for m in members(tree))


def _checked_members(label: str, value: Any) -> Any:
    """The value of a field with a plain annotation: modules and float arrays, in any pytree."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Module):
            return leaf
        if isinstance(leaf, Array | np.ndarray | float):
            return checked_param(label, leaf, ParamSpec())
        hint = (
            f"Pass an instance, such as {leaf.__name__}()."
            if isinstance(leaf, type)
            else "In a class of your own, declare numbers with param() and settings with static()."
        )
        raise TypeError(f"{label} must hold modules or float arrays, got {leaf!r}. {hint}")

    sequence = isinstance(value, list | Iterator)
    return jax.tree.map(convert, tuple(value) if sequence else value, is_leaf=_is_module)


def _show(value: Any) -> str:
    if isinstance(value, Array | np.ndarray):
        return show_array(value)
    if type(value) is tuple and not all(isinstance(item, int) for item in value):
        return _bracket("[", [_show(item) for item in value], "]")
    return repr(value)


def _bracket(opening: str, parts: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= 88 and "\n" not in line:
        return line
    body = "".join(f"\n{part}," for part in parts).replace("\n", "\n    ")
    return f"{opening}{body}\n{closing}"


def require(owner: Module, name: str, value: Any, kind: type) -> None:
    """Raise unless the field `name` of `owner` holds an instance of `kind`."""
    if not isinstance(value, kind):
        raise TypeError(
            f"{type(owner).__name__}: {name} must be a {kind.__name__}, got {type(value).__name__}."
        )
