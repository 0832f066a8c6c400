- id: validate-predictions
  name: check prediction files
  entry: scorer validate
  language: python
  language_version: python3.15
  files: '(^|/)subtask_[^/]*\.(jsonl|ndjson|json|csv|tsv|xlsx|parquet|zip)(\.gz|\.sealed)?$'
