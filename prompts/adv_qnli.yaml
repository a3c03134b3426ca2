extends: qnli
title: QNLI, reworded to mislead models
attacks: qnli
data:
  repo: AI-Secure/adv_glue
  config: adv_qnli
  split: validation
  original: AdvGLUE/dev.json
  size: 148
  key: qnli
