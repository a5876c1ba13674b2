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
  - Basics:
      - introduction.md
      - conventions.md
      - fitting.md
      - families.md
      - plots.md
      - migrating.md
  - Flows:
      - flows.md
      - continuous-flows.md
      - angles-and-images.md
      - layers.md
      - hyperbolic.md
  - Tasks:
      - regression.md
      - tables.md
      - posteriors.md
      - exact-draws.md
      - simulation.md
      - simulation-rounds.md
      - probabilistic-models.md
      - time-series.md
  - Extending and running:
      - writing-a-bijector.md
      - writing-a-distribution.md
      - file-format.md
      - devices.md
      - scale.md
  - Measurements:
      - accuracy.md
      - speed/index.md
      - speed/first-calls.md
      - speed/whole-fits.md
      - speed/sinh-arcsinh.md
      - speed/flows.md
      - speed/tables.md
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
