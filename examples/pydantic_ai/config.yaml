server: {port: "${PORT:-8080}"}
agent: {type: python, handler: "./agent.py:handle", on_crash: resume}
channels:
  web:
    main: {token: "${WEB_TOKEN}", page: true}
