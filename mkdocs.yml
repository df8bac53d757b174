site_name: fedfair
site_description: Audit and repair group fairness in federated learning.
site_dir: build/docs
use_directory_urls: false # so that the pages also link to each other when opened as files
exclude_docs: /tools/

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The site must load nothing from the network. Material would fetch fonts, and with a `repo_url`
# it would ask GitHub for the repository's stars.
theme:
  name: material
  font: false
  icon:
    logo: material/scale-balance
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
extra:
  generator: false
extra_css:
  - manual.css

plugins:
  - search:
      separator: '[\s\-.,:=`/()]+' # so that `batch_size` finds `training.batch_size`

# Only what GitHub renders too, since the pages are also read in the repository.
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences # code blocks inside lists
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Audit:
          - how-to/own-data.md
          - how-to/weights.md
          - how-to/scores.md
          - how-to/report.md
          - how-to/using-a-model.md
      - Research:
          - how-to/models.md
          - how-to/comparing-methods.md
          - how-to/extending.md
          - how-to/write-a-strategy.md
          - how-to/engines.md
          - how-to/flower-apps.md
      - Real sites:
          - how-to/deployment.md
          - how-to/approve-a-study.md
          - how-to/year.md
          - how-to/private-training.md
  - Explanation:
      - explanation/gaps-and-harm.md
      - explanation/intervals.md
      - explanation/influence.md
      - explanation/site.md
      - explanation/secure-aggregation.md
      - explanation/results.md
      - explanation/fade.md
      - explanation/architecture.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/experiment-files.md
      - reference/configuration.md
      - reference/api.md
      - reference/input-files.md
      - reference/metrics.md
      - reference/strategies.md
      - reference/run-folder.md
      - reference/site-promises.md
