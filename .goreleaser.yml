# The file names and the detached binary signature are what both registries require.
version: 2
project_name: terraform-provider-talos

builds:
  - binary: "{{ .ProjectName }}_v{{ .Version }}"
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]

archives:
  - formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  algorithm: sha256
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - artifacts: checksum
    args: [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]

release:
  prerelease: auto
  extra_files: *manifest

changelog:
  use: git
  sort: asc
  format: "{{ .Message }} ({{ .SHA }})"
  filters:
    include: ['^\w+(\(.+\))?!:', '^(feat|fix|perf|revert)(\(.+\))?:', '^build\(deps\):']
  groups:
    - {order: 0, title: Breaking changes, regexp: '^\w+(\(.+\))?!:'}
    - {order: 1, title: Features, regexp: "^feat"}
    - {order: 2, title: Fixes, regexp: "^(fix|revert)"}
    - {order: 3, title: Speed, regexp: "^perf"}
    - {order: 4, title: Dependencies, regexp: "^build"}

snapshot:
  # The CLIs pass over a prerelease, so make release-check gives its snapshot a plain version.
  version_template: '{{ envOrDefault "SNAPSHOT_VERSION" (print .Version "-SNAPSHOT-" .ShortCommit) }}'
