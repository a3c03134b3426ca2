extends: mnli
title: MNLI's question, by linguistic phenomenon
# The hub's copy has no labels.
data:
  original: diagnostic/diagnostic-full.tsv
  where: https://gluebenchmark.com/diagnostics
  size: 1104
test_data: {repo: nyu-mll/glue, config: ax, split: test, original: diagnostic/diagnostic.tsv}
categories: [lexical semantics, predicate-argument structure, logic, knowledge]
# R3 is the Matthews correlation over three classes.
metrics: [matthews]
