extends: rte
title: RTE, reworded to mislead models
attacks: rte
data:
  repo: AI-Secure/adv_glue
  config: adv_rte
  split: validation
  original: AdvGLUE/dev.json
  size: 81
  key: rte
