package talos

// Address is the provider's source address. The build scripts read it from here.
const Address = "terraform.local/local/talos"
