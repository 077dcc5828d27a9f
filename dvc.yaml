# The pipeline. Data sets and experiments come from params.yaml, so adding one needs no edit here.
# Only `check` depends on source files. It writes a fingerprint of the code that each other stage imports.
# Results are listed as plots, not outs, so that git holds them and the run cache still restores them.

vars:  # sections that params.yaml may leave out
  - datasets: {fetch: {}, generate: {}, ingest: {}}
    robustness: {}

stages:
  check:
    cmd: python -m stages.check
    deps: [params.yaml, src, stages, requirements.txt]
    outs:
      - fingerprints: {cache: false, persist: true}

  fetch:
    foreach: ${datasets.fetch}
    do:
      cmd: python -m stages.fetch ${key}
      params:
        - datasets.fetch.${key}
      deps:
        - fingerprints/fetch
      outs: &splits
        - data/prepared/${key}/train.npz
        - data/prepared/${key}/test.npz
      plots: &summary
        - results/datasets/${key}/summary.json: {cache: false, template: bar_horizontal, x: train, y: class}
        - results/datasets/${key}/sheet.png: {cache: false}

  generate:
    foreach: ${datasets.generate}
    do:
      cmd: python -m stages.generate ${key}
      params:
        - datasets.generate.${key}
      deps:
        - fingerprints/generate
      outs: *splits
      plots: *summary

  locate:
    foreach: ${datasets.ingest}
    do:
      cmd: python -m stages.locate ${key}
      params:
        - datasets.ingest.${key}.path
      deps:
        - fingerprints/ingest
      outs:
        - data/located/${key}: {cache: false}

  # Its outputs persist: the next run reuses the decoded images and the split, and missing images delete nothing.
  ingest:
    foreach: ${datasets.ingest}
    do:
      cmd: python -m stages.ingest ${key}
      params:
        - datasets.ingest.${key}
      deps:
        - fingerprints/ingest
        - data/located/${key}
        - ${item.path}
      outs:
        - data/prepared/${key}/train.npz: {persist: true}
        - data/prepared/${key}/test.npz: {persist: true}
        - data/prepared/${key}/shards: {persist: true}
        - data/prepared/${key}/manifest.csv: {persist: true}
        - results/datasets/${key}/split.json: {cache: false, persist: true}
        - results/datasets/${key}/samples.json: {cache: false, persist: true}
      plots:
        - results/datasets/${key}/summary.json: {cache: false, persist: true, template: bar_horizontal, x: train, y: class}
        - results/datasets/${key}/sheet.png: {cache: false, persist: true}

  train:
    foreach: ${experiments}
    do:
      cmd: python -m stages.train ${key}
      params:
        - experiments.${key}
      deps:
        - fingerprints/train/${key}
        - data/prepared/${item.dataset}/train.npz
      outs:
        - models/${key}.npz

  evaluate:
    foreach: ${experiments}
    do:
      cmd: python -m stages.evaluate ${key}
      deps:
        - fingerprints/evaluate/${key}
        - models/${key}.npz
        - data/prepared/${item.dataset}/test.npz
      plots:
        - results/experiments/${key}/evaluation.json: {cache: false, template: confusion_counts, x: predicted, y: actual}

  # Also reads the model and the splits. The record holds their hashes, and fewer deps keep dvc.lock short.
  draw:
    foreach: ${experiments}
    do:
      cmd: python -m stages.draw ${key}
      deps:
        - fingerprints/draw/${key}
        - results/experiments/${key}/evaluation.json
      plots:
        - results/experiments/${key}/figures: {cache: false}

  robustness:
    foreach: ${robustness}
    do:
      cmd: python -m stages.robustness ${key}
      params:
        - robustness.${key}
      deps:
        - fingerprints/robustness/${key}
      plots:
        - results/robustness/${key}.csv: {cache: false, template: robustness, x: level, y: accuracy}

  draw_robustness:
    foreach: ${robustness}
    do:
      cmd: python -m stages.draw_robustness ${key}
      deps:
        - fingerprints/draw_robustness
        - results/robustness/${key}.csv
      plots:
        - results/robustness/${key}.png: {cache: false}

  # Reads only files that git holds, so `dvc repro -s report` works without data or models.
  report:
    cmd: python -m stages.report
    deps:
      - fingerprints/report
      - params.yaml
      - results/datasets
      - results/experiments
    outs:
      - results/README.md: {cache: false, persist: true}
    metrics:
      - metrics.json: {cache: false, persist: true}
    plots:
      - results/curves.csv: {cache: false, persist: true, template: curves, x: epoch, y: loss}
