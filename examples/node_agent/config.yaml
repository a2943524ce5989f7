server: {port: "${PORT:-8080}"}
agent: {type: http, url: "http://127.0.0.1:${AGENT_PORT:-3000}/", secret: "${AGENT_SECRET}"}
channels:
  web:
    main: {token: "${WEB_TOKEN}", page: true}
