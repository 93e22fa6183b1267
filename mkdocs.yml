# `make docs` builds this. docs/site/ holds the hooks.
site_name: tempgen_jax
site_description: Effective sample sizes, fair sweeps and guarantees for networks trained on time series.
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages also open from disk
exclude_docs: |
  site/*.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # it would come from a CDN
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections, navigation.tabs]
extra_css: [site/extra.css]

hooks: [docs/site/pages.py, docs/site/reference.py, docs/site/formulas.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "!^(network|own_weights)$"] # those serve the norms
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

markdown_extensions:
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - {name: math, class: math, format: !!python/name:pymdownx.superfences.fence_code_format ""}

nav:
  - Start:
      - Home: index.md
      - install.md
      - tutorial.md
      - The five questions:
          - How much information does my series hold?: dependence.md
          - How does the gap scale?: sweeps.md
          - Is model A better than B?: verdicts.md
          - Why is there a gap?: diagnose.md
          - What can I guarantee?: bounds.md
  - Guide:
      - Data: [data.md, preprocessing.md, panels.md, processes.md]
      - Models: [models.md, training.md, tuning.md, forecasters.md]
      - Evaluation: [backtests.md, monitor.md, compare.md, rademacher.md]
      - Your own:
          - Model: how-to/model.md
          - Optimiser: how-to/optimiser.md
          - Process: how-to/process.md
          - Loop: how-to/loop.md
          - Study: how-to/study.md
      - Machines: [scale.md, kernel.md]
      - Notebooks:
          - notebooks/README.md
          - Explore a sweep: notebooks/sweeps.md
          - Forecast, rank and monitor: notebooks/forecasts.md
          - Why is there a gap?: notebooks/gap.md
          - Seeds x rho by hand: notebooks/loop.md
          - Your own recordings: notebooks/recordings.md
          - Bounds: notebooks/bounds.md
          - When dependence costs: notebooks/sharp_rates.md
          - On a GPU or TPU: notebooks/accelerator.md
  - Studies:
      - studies.md
      - studies/forecast.md
      - studies/diagnose.md
      - findings.md
      - Published results:
          - studies/fair.md
          - studies/scaling.md
          - studies/blocking.md
          - studies/ecg.md
          - studies/certificates.md
          - studies/sharp-rates.md
          - studies/measures.md
          - studies/mnist.md
          - studies/rademacher.md
  - Reference: [api.md, glossary.md, CHANGELOG.md] # docs/site/reference.py adds its pages
  - Evidence:
      - Measurements: [performance.md, coverage.md]
      - Methods: [methods/n-eff.md, methods/rankings.md]
      - Proofs:
          - proofs/README.md
          - Mixing: proofs/mixing.md
          - Certificates: proofs/certificates.md
          - PAC-Bayes: proofs/pac-bayes.md
          - Martingale: proofs/martingale.md
          - Capacity: proofs/capacity.md
          - Online learning: proofs/online.md
          - Monitor: proofs/monitor.md
  - Contributing: [CONTRIBUTING.md, architecture.md]
