// Package lifecycle holds one test, which takes machines in maintenance mode through a cluster's whole life and WIPES
// them. It needs the build tag talos, and sees the machines through the Talos API alone, so they may be real or simulated.
package lifecycle
