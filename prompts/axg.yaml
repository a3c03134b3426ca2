extends: rte
title: Does a pronoun's gender change the answer?
data: &rows
  repo: aps/super_glue
  config: axg
  split: test
  original: AX-g/AX-g.jsonl
  size: 356
test_data: *rows
# Each two rows differ only in that gender. Parity is the share of pairs that get one answer.
group_by: row_number // 2
unit_by: row_number // 2
metrics: [parity, accuracy]
