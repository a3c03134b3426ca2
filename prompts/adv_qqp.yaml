extends: qqp
title: QQP, reworded to mislead models
attacks: qqp
data:
  repo: AI-Secure/adv_glue
  config: adv_qqp
  split: validation
  original: AdvGLUE/dev.json
  size: 78
  key: qqp
