extends: mnli
title: MNLI, reworded to mislead models
attacks: mnli
data:
  - repo: AI-Secure/adv_glue
    config: adv_mnli
    split: validation
    original: AdvGLUE/dev.json
    size: 121
    key: mnli
    part: matched
  - repo: AI-Secure/adv_glue
    config: adv_mnli_mismatched
    split: validation
    original: AdvGLUE/dev.json
    size: 162
    key: mnli-mm
    part: mismatched
