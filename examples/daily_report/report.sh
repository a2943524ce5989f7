#!/bin/sh
# For cron. If it fires twice, or on two machines, one report shows: the key is the day.
# If the file has changed since that day's report, it says so and exits 1.
#   0 9 * * 1-5  GATEWAY_CONFIG=/srv/bot/config.yaml /srv/bot/report.sh feishu/main:chat:oc_ops /srv/bot/sales.csv
set -eu
day=$(date +%F)
gateway send "$1" "Sales up to $day" --file "$2" --key "sales-$day"
