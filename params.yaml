# Change a value and run `dvc repro`: only the affected stages run again. docs/params.md explains every key.

datasets:
  fetch:
    digits: {source: digits, test_size: 0.3, seed: 42}
    mnist: {source: mnist}
  generate:
    circles: {source: circles, samples: 400, noise: 0.1, factor: 0.5, test_size: 0.3, seed: 42}
    shapes:
      source: shapes
      classes: [circle, square, triangle, pentagon, hexagon, star, ellipse, rectangle]
      size: 96
      train_per_class: 150
      test_per_class: 100
      radius: [0.15, 0.4]  # as fractions of the side length
      rotation: 180  # degrees in either direction
      shift: 0.1
      noise: 0.04
      seed: 0
    objects: {source: objects, objects: 12, size: 128, train_per_class: 5, test_per_class: 25, seed: 0}
  ingest: {}

experiments:
  # scikit-learn's 8x8 digits
  digits_min_distance:
    dataset: digits
    classifier: min_distance

  digits_correlation_textbook:
    dataset: digits
    classifier: correlation
    options: {prototypes: 1, shift: 0, normalise: false}

  digits_correlation:
    dataset: digits
    classifier: correlation
    options: {prototypes: 30}

  digits_bayes_textbook:
    dataset: digits
    classifier: bayes
    options: {shrinkage: 0.0, ridge: 1.0e-6}

  digits_bayes:
    dataset: digits
    classifier: bayes
    options: {shrinkage: 0.2, pooling: 0.3}

  digits_cnn:
    dataset: digits
    classifier: network
    validation: {folds: 1, share: 0.2}
    options:
      layers: [{conv: {filters: 32, size: 3, padding: same}}, relu, {max_pool: 2}, {dense: 128}, batch_norm, relu]
      epochs: 25
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.005
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {shift: 0.5, rotation: 8, scale: 0.08}
      seed: 0

  # Two rings, which no straight line separates
  circles_perceptron:
    dataset: circles
    classifier: perceptron
    options: {epochs: 1000, learning_rate: 0.01, bias: 1, shuffle: false}

  circles_mlp:
    dataset: circles
    classifier: network
    validation: {folds: 1, share: 0.2}
    options:
      layers: [{dense: 16}, relu, {dense: 8}, relu]
      epochs: 5000
      batch_size: 400  # full batch
      optimizer: sgd
      momentum: 0.0
      learning_rate: 0.05
      schedule: constant
      init: lecun
      input_scale: 1.0
      seed: 0

  # Generated images
  shapes_structural:
    dataset: shapes
    classifier: structural
    validation: {folds: 1, share: 0.2}

  shapes_sift:
    dataset: shapes
    classifier: sift
    validation: {folds: 1, share: 0.2}
    options: {prototypes: 150, contrast_threshold: 0.04, size_weight: 1.0}

  shapes_cnn:
    dataset: shapes
    preprocess: [{resize: 48}]
    classifier: network
    validation: {folds: 1, refit: false}
    options:
      layers:
        - {conv: {filters: 16, size: 5}}
        - relu
        - {max_pool: 2}
        - {conv: {filters: 32, size: 5}}
        - relu
        - {max_pool: 2}
        - {conv: {filters: 64, size: 5}}
        - batch_norm
        - relu
        - {max_pool: 5}  # global pooling
      epochs: 40
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.005
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {rotation: 180, shift: 2}
      seed: 0

  objects_sift:
    dataset: objects
    classifier: sift
    validation: {folds: 2}

  mnist_min_distance:
    dataset: mnist
    classifier: min_distance

  mnist_min_distance_gradient:
    dataset: mnist
    preprocess: [deskew, {gradient_histograms: {power: 0.4}}]
    classifier: min_distance

  mnist_perceptron:
    dataset: mnist
    classifier: perceptron

  mnist_bayes:
    dataset: mnist
    preprocess: [{pca: 80}]
    classifier: bayes
    options: {shrinkage: 0.05}

  mnist_bayes_gradient:
    dataset: mnist
    preprocess: [deskew, {gradient_histograms: {power: 0.4}}, {pca: 160}]
    classifier: bayes
    options: {shrinkage: 0.2}

  mnist_mlp:
    dataset: mnist
    classifier: network
    validation: {folds: 1, share: 0.05, refit: false}
    options:
      layers: [{dense: 128}, relu]
      epochs: 20
      batch_size: 128
      learning_rate: 0.005
      weight_decay: 1.0e-5  # the L2 penalty
      label_smoothing: 0.05
      input_scale: 0.00392  # pixels from 0 to 1
      seed: 0

  mnist_cnn_small:
    dataset: mnist
    classifier: network
    validation: {folds: 1, share: 0.05, refit: false}
    options:
      layers: [{conv: {filters: 8, size: 3, padding: same}}, relu, {max_pool: 2}, {dense: 128}, relu]
      epochs: 8
      batch_size: 128
      optimizer: adamw
      learning_rate: 0.005
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {shift: 1, rotation: 6, scale: 0.06}
      seed: 0

  mnist_cnn_fast:
    dataset: mnist
    classifier: network
    validation: {folds: 1, share: 0.05}
    options:
      layers:
        - {conv: {filters: 16, size: 5}}
        - relu
        - {max_pool: 2}
        - {conv: {filters: 32, size: 5}}
        - relu
        - {max_pool: 2}
        - {dense: 128}
        - batch_norm
        - relu
      epochs: 1
      batch_size: 128
      learning_rate: 0.01
      label_smoothing: 0.1
      seed: 0

  mnist_cnn:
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
      epochs: 12
      batch_size: 128
      optimizer: adamw
      learning_rate: 0.005
      weight_decay: 0.05
      label_smoothing: 0.1
      augment: {shift: 1.5, rotation: 10, scale: 0.1}
      seed: 0

robustness:  # each method trains on clean, upright shapes, and is tested with one distortion at a time
  shapes:
    shapes: {size: 96, train_per_class: 20, test_per_class: 12, radius: [0.24, 0.26], rotation: 0, shift: 0.02, noise: 0.02}
    levels:
      rotation: [0, 10, 20, 45, 180]
      scale: [0.4, 0.6, 0.8, 1, 1.3, 1.8]
      noise: [0, 0.1, 0.2, 0.4, 0.8]
      occlusion: [0, 0.1, 0.2, 0.35, 0.5]
    methods:
      min_distance: {classifier: min_distance}
      correlation: {classifier: correlation, preprocess: [{resize: 48}]}
      structural: {classifier: structural}
      sift: {classifier: sift, options: {contrast_threshold: 0.03, reject: false}}
      cnn:
        classifier: network
        preprocess: [{resize: 48}]
        options:
          layers: [{conv: {filters: 16, size: 5}}, relu, {max_pool: 2}, {conv: {filters: 32, size: 5}}, relu, {max_pool: 2}]
          epochs: 20
          batch_size: 32
