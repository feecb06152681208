certs:
  os: { crt: "@@new_os_ca_crt@@", key: "@@new_os_ca_key@@" }
  k8s: { crt: "@@new_k8s_ca_crt@@", key: "@@new_k8s_ca_key@@" }
