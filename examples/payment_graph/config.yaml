server: {port: "${PORT:-8080}"}
agent: {type: langgraph, graph: "./graph.py:graph", on_crash: resume}
channels:
  web:
    main: {token: "${WEB_TOKEN}", page: true}
