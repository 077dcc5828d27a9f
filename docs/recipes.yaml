# Longer experiments. Copy a block into params.yaml; docs/performance.md has their accuracy.
datasets:
  fetch:
    mnist: {source: mnist}
    fashion: {source: fashion-mnist}
  ingest:
    cifar10: {path: data/cifar10}  # a directory with train/CLASS/ and test/CLASS/

experiments:
  mnist_cnn_long:
    dataset: mnist
    classifier: network
    validation: {folds: 1, share: 0.05, refit: false}
    options:
      layers:
        - {conv: {filters: 32, size: 5}}
        - relu
        - {max_pool: 2}
        - {conv: {filters: 64, size: 5}}
        - relu
        - {max_pool: 2}
        - {dense: 256}
        - batch_norm
        - relu
        - {dropout: 0.2}
      epochs: 18
      batch_size: 128
      optimizer: adamw
      learning_rate: 0.005
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {shift: 1.5, rotation: 10, scale: 0.1}

  mnist_dense_long:
    dataset: mnist
    classifier: network
    validation: {folds: 0}
    options:
      layers: [{dense: 512}, batch_norm, relu, {dense: 256}, batch_norm, relu]
      epochs: 30
      optimizer: adamw
      learning_rate: 0.004
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {shift: 1.5, rotation: 10, scale: 0.1, elastic: 0.7}

  fashion_cnn:
    dataset: fashion
    classifier: network
    validation: {folds: 0}
    options:
      layers:
        - {conv: {filters: 16, size: 3, padding: same}}
        - batch_norm
        - relu
        - {conv: {filters: 48, size: 3, padding: same}}
        - relu
        - {max_pool: 2}
        - batch_norm
        - {conv: {filters: 96, size: 3, padding: same}}
        - relu
        - {max_pool: 2}
        - batch_norm
        - {dropout: 0.3}
        - {dense: 256}
        - batch_norm
        - relu
        - {dropout: 0.3}
      epochs: 14
      batch_size: 256
      init: identity
      optimizer: muon
      learning_rate: 0.015
      momentum: 0.8
      weight_decay: 0.1
      label_smoothing: 0.1
      augment: {flip: true, cutout: 7}
      test_flip: true

  cifar10_short:
    dataset: cifar10
    classifier: network
    validation: {folds: 0}
    reject_unknown: false
    options:
      layers:
        - whiten
        - relu
        - {conv: {filters: 32, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 32, size: 3, padding: same}}
        - batch_norm
        - relu
        - {conv: {filters: 64, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 64, size: 3, padding: same}}
        - batch_norm
        - relu
        - {conv: {filters: 128, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 128, size: 3, padding: same}}
        - batch_norm
        - relu
        - {global_pool: max}
      epochs: 7
      batch_size: 256
      init: identity
      optimizer: muon
      learning_rate: 0.03
      momentum: 0.8
      weight_decay: 0.1
      label_smoothing: 0.2
      augment: {shift: 2, subpixel: false, flip: true}
      test_flip: true

  cifar10_long:
    dataset: cifar10
    classifier: network
    validation: {folds: 0}
    reject_unknown: false
    options:
      layers:
        - whiten
        - relu
        - {conv: {filters: 64, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 64, size: 3, padding: same}}
        - batch_norm
        - relu
        - {conv: {filters: 192, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 192, size: 3, padding: same}}
        - batch_norm
        - relu
        - {conv: {filters: 256, size: 3, padding: same}}
        - {max_pool: 2}
        - batch_norm
        - relu
        - {conv: {filters: 256, size: 3, padding: same}}
        - batch_norm
        - relu
        - {global_pool: max}
      epochs: 16
      batch_size: 256
      init: identity
      optimizer: muon
      learning_rate: 0.02
      momentum: 0.8
      weight_decay: 0.08
      label_smoothing: 0.2
      augment: {shift: 2, subpixel: false, flip: true, brightness: 0.12, contrast: 0.12, cutout: 6}
      test_flip: true
