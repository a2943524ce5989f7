# An on-call's bot, with no code of its own. services.py stands in for your own MCP server.
store: ops.db
timezone: Europe/Berlin

agent:
  type: openai
  base_url: ${MODEL_URL:-http://localhost:11434/v1}
  model: ${MODEL:-qwen3}
  api_key: ${MODEL_KEY:-none}
  system_prompt: >-
    You help an on-call team. It is {now}. For an alert, look at the service first, and say in two lines what is wrong and how
    urgent it is. Ask for a restart only if it may help, and say why as you call the tool. Never say that something was done
    unless its tool says so.
  reminders: true
  mcp:
    services:
      command: [python, services.py]
      tools:
        status: read
        restart: {mode: approve, to: "slack/main:chat:${OPS_CHANNEL}", by: ["${ON_CALL}"], timeout: 30m}

channels:
  slack:
    main: {mode: stream, bot_token: "${SLACK_BOT_TOKEN}", app_token: "${SLACK_APP_TOKEN}"}
  hook:
    alerts: {source: alertmanager, secret: "${HOOK_SECRET}", to: "slack/main:chat:${OPS_CHANNEL}"}
  schedule:
    morning:
      cron: "0 9 * * 1-5"
      text: Look at every service, and sum up what needs attention today.
      to: slack/main:chat:${OPS_CHANNEL}
