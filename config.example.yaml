# Copy this file to config.yaml, delete the channels that you do not use, and run `gateway check`.
# ${NAME} is replaced by an environment variable, and ${file:PATH} by the content of a file.
# docs/reference/configuration.md describes every setting.

server:                    # where the gateway receives webhooks and serves the chat page
  host: 127.0.0.1
  port: 8080

admin:                     # where it serves the operators' console and /metrics
  host: 127.0.0.1
  port: 8081
  token: ${ADMIN_TOKEN}    # if you leave this out, a new token is generated at each start
  # To record who made each change, give each operator a token of their own (docs/audit.md):
  # operators:
  #   ada: ${ADA_TOKEN}
  #   finance: {token: "${FINANCE_TOKEN}", read_only: true}

# By default, the store is the SQLite file gateway.db, beside this file or on the container's volume.
# To run several replicas, use PostgreSQL or Redis:
# store: postgresql://gateway@db/gateway

# How long the audit trail keeps who approved what. By default it is kept as long as messages are, 7 days.
# audit: 400d

# Let your other systems send messages through the bot, with POST /send:
# send: {token: "${SEND_TOKEN}"}

# Tell a chat when something needs a person, such as a payment whose outcome is unknown:
# alerts: {to: "feishu/main:chat:oc_ops"}

# Recommended if the bot handles money. A plain "yes" then approves nothing:
# the person must tap the button, add the question's code, or quote the question.
# answers: {named_only: true}

# How long a message is remembered, so that its duplicates are dropped (docs/ttl.md).
# Each channel's default outlasts its platform's retries. This replaces those defaults:
# dedupe: {ttl: 8d}

# The zone of schedules, reminders, budgets and printed times. By default it is the machine's.
# timezone: Asia/Shanghai

agent:                     # what answers the messages
  type: echo               # or python, openai, http, langgraph
  # handler: ./agent.py:handle   # for the type python
  # After a crash, `hold` leaves an unfinished run for an operator, and `resume` runs the handler again.
  # Choose `resume` only when every side effect is inside run.once.
  on_crash: hold
  timeout: 10m             # how long one call of the agent may take

# For a model with tools, use this agent instead (docs/tools.md). It needs `pip install ".[mcp]"`.
# agent:
#   type: openai
#   base_url: http://localhost:11434/v1
#   model: qwen3
#   budget: {person: 200000, total: 5000000}   # tokens a day
#   reminders: true                            # lets people ask for reminders
#   mcp:
#     shop:
#       command: [python, shop.py]   # a local MCP server, with an optional `env`; a remote one takes `url` and `headers`
#       tools:                       # the model is offered only the tools that are listed here
#         lookup: {mode: read, set: {customer: "{sender}"}}   # may repeat; the gateway fills in `customer`
#         ticket: write                                       # happens at most once
#         refund: {mode: approve, to: "feishu/main:user:ou_boss", key: order}   # once for each order, after a yes

# The model reads documents after `pip install ".[documents]"`.
# Let the bot hear voice notes, through any endpoint for OpenAI's transcription API:
# transcribe: {base_url: "http://localhost:8000/v1", model: whisper-small}

# Each channel holds one or more accounts, under names that you choose.
# The webhook of Feishu's account `main` is /webhooks/feishu/main.
channels:
  feishu:
    main:
      app_id: ${FEISHU_APP_ID}
      app_secret: ${FEISHU_APP_SECRET}
      # mode: stream       # needs no public address; then leave out verification_token and encrypt_key
      verification_token: ${FEISHU_VERIFICATION_TOKEN}
      encrypt_key: ${FEISHU_ENCRYPT_KEY}
  dingtalk:
    main:
      client_id: ${DINGTALK_CLIENT_ID}
      client_secret: ${DINGTALK_CLIENT_SECRET}
      # mode: stream       # needs no public address
  # slack:                 # docs/channels/slack.md has a manifest for creating the app
  #   main:
  #     bot_token: ${SLACK_BOT_TOKEN}
  #     signing_secret: ${SLACK_SIGNING_SECRET}
  #     # mode: stream     # needs no public address; then set app_token instead of signing_secret
  #     # app_token: ${SLACK_APP_TOKEN}
  # telegram:
  #   main:
  #     bot_token: ${TELEGRAM_BOT_TOKEN}
  #     secret_token: ${TELEGRAM_SECRET_TOKEN}   # the value that you gave to setWebhook
  #     # mode: stream     # long polling, which needs no public address; then leave out secret_token
  #     allow_from: [123456789]      # the numeric ids of the people who may use the bot, or ["*"] for anyone
  whatsapp:
    main:
      app_secret: ${WHATSAPP_APP_SECRET}
      verify_token: ${WHATSAPP_VERIFY_TOKEN}
      access_token: ${WHATSAPP_ACCESS_TOKEN}
      allow_from: [+15550001111]   # the people who may use the bot, or ["*"] for anyone
      # desk: {to: "feishu/main:chat:oc_desk", by: [ou_bo]}   # who can take over a chat (docs/desk.md)
  # hook:                  # webhooks from systems other than chats (docs/channels/hook.md)
  #   alerts:
  #     source: alertmanager   # or grafana, github, gitlab, stripe, standard, custom
  #     secret: ${HOOK_SECRET}
  #     to: feishu/main:chat:oc_ops   # the chat that gets the agent's replies
  # schedule:              # runs the agent at set times (docs/schedules.md)
  #   morning: {cron: "0 9 * * 1-5", text: Sum up the open tickets., to: "feishu/main:chat:oc_ops"}
  # mcp:                   # guarded tools for another agent, at /mcp/coder (docs/channels/mcp.md)
  #   coder:
  #     token: ${CODER_TOKEN}
  #     servers: {shop: {url: "https://shop.example/mcp", tools: {list_orders: read, open_ticket: write}}}
  web:
    main:
      token: ${WEB_TOKEN}  # for your own servers; never give it to a browser
      ttl: 24h             # this account's TTL, which wins over dedupe.ttl
      page: false          # true serves a chat page to anyone who can reach the port
      # title: Acme support
      # greeting: Hello! How can I help?
      # embed: ["https://shop.example"]   # the sites that may show the chat; needs `page: true`
      # desk: true         # lets colleagues take over a chat in the console
