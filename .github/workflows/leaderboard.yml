# Scores the main branch and publishes the leaderboard. It never sees a pull request's code.
name: leaderboard
on:
  push:
  workflow_dispatch:
permissions:
  actions: read
  contents: write # only for the git notes that record submission times
  pull-requests: read
  pages: write
  id-token: write
jobs:
  publish:
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: ubuntu-latest
    concurrency: leaderboard
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: pip install -c constraints.txt .
      - name: Check the rules again, and score
        env:
          PYTHONPATH: .
          GITHUB_TOKEN: ${{ github.token }}
          SCORER_KEY: ${{ secrets.SCORER_KEY }}
        run: |
          git fetch --quiet origin "+refs/notes/*:refs/notes/*"
          status=0
          python -m scorer leaderboard --github --out site > /dev/null || status=$?
          # Even after a failure, such as the API's hourly limit, so that the next run carries on from here.
          if git show-ref --quiet refs/notes/receipts; then git push --quiet origin refs/notes/receipts; fi
          if [ "$status" != 0 ]; then exit "$status"; fi
          python -m scorer admin check --files
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }} # earlier attempts' artifacts stay, and two of one name cannot deploy
          path: site
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: site-${{ github.run_attempt }}
