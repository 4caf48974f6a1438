# One node on SQLite. The volume holds the database, the secret key and the admin token.
name: belfry

services:
  belfry:
    build: ../../..
    ports:
      - 127.0.0.1:8080:8080
    environment:
      BELFRY_PUBLIC_URL: ${BELFRY_PUBLIC_URL:-}
    volumes:
      - data:/data
    read_only: true
    # Uploads pass through it.
    tmpfs: /tmp
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 50s
    restart: unless-stopped

volumes:
  data:
