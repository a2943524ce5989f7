#!/bin/sh
# For cron. It may run every hour, and on two machines: the key is the day, so one report shows.
#   0 9-17 * * 1-5  GATEWAY_CONFIG=/srv/bot/config.yaml /srv/bot/report.sh feishu/main:chat:oc_ops /srv/bot/sales.csv
set -eu
day=$(date +%F)
gateway send "$1" "Sales up to $day" --file "$2" --key "sales-$day"
