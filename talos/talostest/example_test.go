package talostest_test

import (
	"fmt"
	"log"

	"terraform-provider-talos/talos/talostest"
)

func ExampleOpen() {
	network, err := talostest.Open()
	if err != nil {
		log.Fatal(err)
	}

	defer network.Close()

	node := network.Add(talostest.NodeOptions{Version: "v1.12.6"})

	fmt.Println(node.Version(), node.InMaintenance())
	// Output: v1.12.6 true
}
