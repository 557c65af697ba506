version: 1
listen: 0.0.0.0:9292
apps:
- name: shop
  repo: https://git.example.com/acme/deploy.git
  path: shop
# To use these, create the Secret gitsync-secrets with the keys that they name.
# defaults:
#   auth:
#     token: {file: /etc/gitsync/secrets/git-token}
# webhook:
#   secret: {file: /etc/gitsync/secrets/webhook-secret}
# notifications:
# - type: slack
#   url: {file: /etc/gitsync/secrets/slack-url}
