# python -m aiosmtpd -n &      prints the mail that it gets
# WEB_TOKEN=change-me REPORT_TO=team@example.com gateway serve -c examples/weekly_report/config.yaml
server: {port: "${PORT:-8080}"}
agent: {type: python, handler: "./agent.py:handle", on_crash: resume}
channels:
  web:
    main: {token: "${WEB_TOKEN}", page: true}
