extends: rte
title: RTE's question, by linguistic phenomenon
data: &rows
  repo: aps/super_glue
  config: axb
  split: test
  original: AX-b/AX-b.jsonl
  size: 1104
test_data: *rows
# Only the original file has these.
columns:
  lexical-semantics: lexical semantics
  predicate-argument-structure: predicate-argument structure
categories: [lexical semantics, predicate-argument structure, logic, knowledge]
metrics: [matthews]
