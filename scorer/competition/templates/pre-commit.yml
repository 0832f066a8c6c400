# Enable these hooks with `pre-commit install`. They run the competition's copy of the scorer.
default_language_version:
  python: python<< python >>
repos:
  - repo: local
    hooks:
      - id: no-secrets
        name: keep labels, unencrypted predictions and the key out of git
        language: python
        additional_dependencies: &requirements
{% for requirement in requirements %}
          - << requirement >>
{% endfor %}
        entry: env PYTHONPATH=.github/toolkit python -m scorer admin check --staged
        pass_filenames: false
        always_run: true
      - id: validate
        name: validate submissions
        language: python
        additional_dependencies: *requirements
        entry: env PYTHONPATH=.github/toolkit python -m scorer validate
        files: '^submissions/[^/]+/'
        exclude: '(?i)(/entry\.json|/readme[^/]*|\.md)$'
