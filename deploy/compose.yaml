# `scorer serve` behind Caddy. docs/deployment.md explains the variables.
name: scorer

services:
  caddy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443", "443:443/udp"]
    environment:
      SCORER_SITE: ${SCORER_SITE:?set it to the host name of the competition}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

  scorer:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true
    # The server listens on loopback and trusts X-Forwarded headers only from there, so it shares Caddy's network.
    network_mode: service:caddy
    depends_on:
      caddy:
        condition: service_started
        restart: true
    user: ${SCORER_USER:?set it to the UID:GID that owns the competition}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes:
      - ${SCORER_COMPETITION:?set it to the directory of the competition}:/competition
      - ${SCORER_KEY_DIRECTORY:?set it to the directory of the key file}:/config/scorer

volumes:
  certificates:
