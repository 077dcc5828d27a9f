datasets:
  fetch:
    digits: {source: digits, test_size: 0.05}
experiments:
  bayes: {dataset: digits, classifier: bayes, preprocess: [standardise, {pca: 8}]}
