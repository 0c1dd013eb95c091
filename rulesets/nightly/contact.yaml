# Rules for any column of mail addresses.
rules:
  Missing${COLUMN}:
    required: ${COLUMN}
  Invalid${COLUMN}:
    format: ${COLUMN}
    is: email
