# yaml-language-server: $schema=gitsync.schema.json
# An app for each directory in teams/, confined to the namespace of that name.
version: 1
apps:
  - name: "team-{dir}"
    repo: git@git.example.com:acme/teams.git
    path: teams/*
    namespace: "team-{dir}"
    serviceAccount: deployer
    auth:
      sshKey: {file: /etc/gitsync/secrets/ssh-key}
      knownHosts: /etc/gitsync/secrets/known-hosts
    decryption:
      ageKey: {file: "/etc/gitsync/secrets/age-{dir}"}
    substitute:
      TEAM: "{dir}"
