version: 2
updates:
  - package-ecosystem: gomod
    directories: [/, /examples/mockcloud]
    schedule: {interval: weekly}
    cooldown: {default-days: 7} # minor updates merge unattended, so let a bad release be found first
    commit-message: {prefix: build, include: scope}
    groups:
      terraform:
        patterns: ["github.com/hashicorp/terraform-*"]
      kubernetes:
        patterns: ["k8s.io/*"]
      talos:
        patterns: ["github.com/siderolabs/*", "github.com/cosi-project/*"]

  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    commit-message: {prefix: ci, include: scope}
