# Needs the `langgraph` extra. PAYMENTS_URL takes {"order", "amount"} by POST and answers {"id"}.
# WEB_TOKEN=change-me PAYMENTS_URL=http://127.0.0.1:9000/charges gateway serve -c examples/payment_graph/config.yaml
server: {port: "${PORT:-8080}"}
agent: {type: langgraph, graph: "./graph.py:graph", on_crash: resume}
channels:
  web:
    main: {token: "${WEB_TOKEN}", page: true}
