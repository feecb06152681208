package talostest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"gopkg.in/yaml.v3"
)

// Kubeconfig needs only the config, so it answers before bootstrap.
func (machineService) Kubeconfig(_ *emptypb.Empty, stream grpc.ServerStreamingServer[common.Data]) error {
	cfg, err := callOf(stream.Context()).controlPlaneConfig("kubeconfig")
	if err != nil {
		return err
	}

	kubeconfig, err := adminKubeconfig(cfg)
	if err != nil {
		return err
	}

	var archive bytes.Buffer

	compressor := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressor)

	if err = files.WriteHeader(&tar.Header{Name: "kubeconfig", Size: int64(len(kubeconfig)), Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}

	// Talos never closes the tar writer, so the archive has no padding and no end marker.
	_, err = files.Write(kubeconfig)
	if err = errors.Join(err, compressor.Close()); err != nil {
		return err
	}

	return stream.Send(&common.Data{Bytes: archive.Bytes()})
}

func kubernetesAdmin(lifetime time.Duration) leaf {
	return leaf{commonName: "admin", organization: "system:masters", usages: clientUsage, lifetime: lifetime}
}

func adminKubeconfig(cfg *machineConfig) ([]byte, error) {
	cluster := cfg.provider.Cluster()

	admin, err := kubernetesAdmin(cluster.AdminKubeconfig().CertLifetime()).issue(cluster.IssuingCA())
	if err != nil {
		return nil, fmt.Errorf("error generating Kubernetes client certificate: %w", err)
	}

	user, encode := "admin@"+cluster.Name(), base64.StdEncoding.EncodeToString

	return yaml.Marshal(object{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": user,
		"clusters": []object{{"name": cluster.Name(), "cluster": object{
			"server": cluster.Endpoint().String(), "certificate-authority-data": encode(cfg.clusterTrust()),
		}}},
		"users": []object{{"name": user, "user": object{
			"client-certificate-data": encode(admin.crt), "client-key-data": encode(admin.key),
		}}},
		"contexts": []object{{"name": user, "context": object{"cluster": cluster.Name(), "namespace": "default", "user": user}}},
	})
}
