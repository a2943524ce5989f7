# The whole bot. `make helpdesk` runs it.
server: {port: "${PORT:-8080}"}
store: helpdesk.db
notices: {language: en}
log: {level: "${LOG_LEVEL:-info}"}

agent:
  type: openai
  base_url: ${MODEL_URL}
  model: ${MODEL}
  api_key: ${MODEL_KEY:-none}
  system_prompt: >-
    You are a shop's helpdesk. It is {now}. Look orders up before you speak of them, and open a ticket for what you cannot
    solve. A manager decides refunds of over 50 euros: say why you ask for one as you call the tool, and pass on the
    manager's reason for a no. Say that something was done only if its tool says so. Call a person if the customer asks
    for one.
  mcp:
    shop:
      command: [python, shop.py]
      tools:
        # `set` hides an argument from the model, so that no customer can talk it into acting as another.
        list_orders: {mode: read, set: {customer: "{sender}"}}
        open_ticket: {mode: write, set: {customer: "{sender}"}}
        refund:
          mode: approve
          to: web/main:user:manager   # or someone on any other channel, such as feishu/main:user:ou_7d8a
          timeout: 2d
          remind: 4h
          key: order                  # once for each order, however often it is asked for
          key_pattern: "A-[0-9]+"     # and no other spelling counts as another order
          unless: {amount: {min: 0, max: 50}}   # these need no manager
          errors: not_done            # shop.py refunds in one transaction, so an error means no refund
          set: {customer: "{sender}"}

channels:
  web:
    main:
      token: ${WEB_TOKEN}
      page: true
      title: Hearth & Home
      greeting: Hello! I can look up your orders, refund one, or call a person from our team.
      embed: ["http://127.0.0.1:${SHOP_PORT:-8082}"]   # the shop's site, which may show the chat
      identity_secret: ${IDENTITY_SECRET}              # with which that site says who is signed in
      desk: true                                       # colleagues take over in the console
