"""The elementwise bijectors and the sinh-arcsinh normal."""

import bijectors as b
import distributions as d
from tests.contract.catalog import Case

CASES = {
    "SinhArcsinh": Case(lambda: b.SinhArcsinh([0.5, -0.3], 1.5)),
    "Sinh": Case(b.Sinh),
    "Asinh": Case(b.Asinh),
    "Tanh": Case(b.Tanh),
    "ELU": Case(lambda: b.ELU(2.0)),
    "SELU": Case(b.SELU),
    "Identity": Case(b.Identity),
    "Affine": Case(lambda: b.Affine(1.0, [2.0, -3.0])),
    "Exp": Case(b.Exp),
    "Softplus": Case(b.Softplus),
    "Sigmoid": Case(lambda: b.Sigmoid(-1.0, [2.0, 3.0])),
    "LeakyReLU": Case(lambda: b.LeakyReLU(0.3)),
    "Power": Case(lambda: b.Power([2.0, -0.5])),
    "BoxCox": Case(lambda: b.BoxCox([0.5, -0.5])),
    "YeoJohnson": Case(lambda: b.YeoJohnson(0.5)),
    "LambertW": Case(lambda: b.LambertW(0.3)),
    "NormalCDF": Case(b.NormalCDF),
    "SinhArcsinhNormal": Case(lambda: d.SinhArcsinhNormal(1.0, 2.0, [0.5, -0.3], 1.5)),
}
