"""The Flask blueprints: the public site, the JSON API, the teams' pages, registration and the console."""
