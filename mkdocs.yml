site_name: bijectors
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            show_if_no_docstring: false
            merge_init_into_class: true
nav:
  - index.md
  - Using:
      - conventions.md
      - fitting.md
      - regression.md
      - flows.md
      - simulation.md
      - continuous-flows.md
      - angles-and-images.md
      - layers.md
      - tables.md
      - plots.md
      - probabilistic-models.md
      - time-series.md
      - hyperbolic.md
      - writing-a-bijector.md
      - file-format.md
      - devices.md
      - scale.md
      - migrating.md
  - Measurements:
      - accuracy.md
      - speed/index.md
      - speed/sinh-arcsinh.md
      - speed/flows.md
      - speed/gpu.md
  - API:
      - api/bijectors.md
      - api/constraints.md
      - api/math.md
      - api/networks.md
      - api/distributions.md
      - api/plot.md
      - api/numpyro.md
      - api/sklearn.md
  - contributing.md
