# Checks a pull request's submissions. It uses no secret, and runs only the main branch's code.
name: review
on:
  pull_request:
{% if submissions_only %}
    paths: ["submissions/**"]
{% endif %}
permissions:
  actions: read # to learn when the submission was pushed
  contents: read
  pull-requests: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "<< python >>"
      - run: pip install << install >>
      - name: Check the format, the ids and the rules
        env:
          PYTHONPATH: << toolkit >>
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          AUTHOR: ${{ github.event.pull_request.user.login }}
        run: |
          git fetch --quiet origin "pull/$NUMBER/head" "+refs/notes/*:refs/notes/*"
          python -m scorer review "$COMMIT" --author "$AUTHOR"
