framework: [cloudformation]
skip-download: true
compact: true
quiet: true
# docs/security.md gives the reason for each, and a test keeps the two lists the same.
skip-check:
  - CKV_AWS_18
  - CKV_AWS_19
  - CKV_AWS_21
  - CKV_AWS_26
  - CKV_AWS_27
  - CKV_AWS_95
  - CKV_AWS_115
  - CKV_AWS_116
  - CKV_AWS_117
  - CKV_AWS_119
  - CKV_AWS_158
  - CKV_AWS_173
