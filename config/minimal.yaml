# yaml-language-server: $schema=gitsync.schema.json
version: 1
apps:
  - name: shop
    repo: https://git.example.com/acme/deploy.git
    path: shop/prod
    namespace: shop
