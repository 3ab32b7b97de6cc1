site_name: samesight
site_description: Run a vision model on the accelerator you have, and show that it still sees the same things.
site_dir: dist/manual
strict: true
use_directory_urls: false # So that it opens from the disk too.
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
  navigation_depth: 2
hooks: [tools/manual/hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., tools]
          options:
            allow_inspection: false # Nothing is imported, so no framework is needed.
            docstring_style: null
            extensions: [tools/manual/parameters.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - Guides:
      - guides/yolo-export.md
      - guides/your-app.md
      - guides/int8.md
      - guides/detectron2.md
      - guides/coral.md
      - guides/ci.md
      - guides/extend.md
  - Symptoms and fixes:
      - causes.md
      - causes/colours.md
      - causes/normalisation.md
      - causes/letterbox.md
      - causes/layout.md
      - causes/int8.md
      - causes/fp16.md
      - causes/export.md
      - causes/boxes.md
      - causes/classes.md
      - causes/scores.md
      - causes/nms.md
      - causes/masks.md
      - causes/keypoints.md
      - causes/text.md
      - causes/embeddings.md
      - causes/batches.md
  - Reference:
      - models.md
      - runtimes.md
      - programs.md
      - decoders.md
      - keypoints.md
      - embeddings.md
      - dense.md
      - text.md
      - verdict.md
      - loss.md
      - program-causes.md
      - tuned-reports.md
      - network.md
      - layers.md
      - repair.md
      - report.md
      - formats.md
      - datasets.md
      - gate.md
      - plugins.md
  - Backends:
      - engine.md
      - detectors.md
      - detectors-models.md
      - edgetpu.md
      - tensorrt.md
      - importers.md
      - rotated.md
      - speed.md
      - support.md
  - Python API:
      - api/samesight.md
      - api/plugin.md
      - api/backends.md
  - The project:
      - changes.md
      - building.md
      - remote.md
      - architecture.md
