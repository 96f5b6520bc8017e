services:
  fitline:
    build:
      context: .
      dockerfile: docker/Dockerfile
    # No key is needed while the port is published on the host's loopback alone.
    # Before you publish it any wider, drop --no-auth and set FITLINE_API_KEY.
    command: ["serve", "--no-auth"]
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Passed on from the shell or from .env. Once set, it is required, with or without --no-auth.
      FITLINE_API_KEY: ${FITLINE_API_KEY:-}
      FITLINE_PREDICT_KEY: ${FITLINE_PREDICT_KEY:-}
      FITLINE_KEYS: ${FITLINE_KEYS:-}
      FITLINE_ALLOWED_HOSTS: fitline
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 15s

volumes:
  data:
