extends: sst2
title: SST-2, reworded to mislead models
attacks: sst2
data:
  repo: AI-Secure/adv_glue
  config: adv_sst2
  split: validation
  original: AdvGLUE/dev.json
  size: 148
  key: sst2
