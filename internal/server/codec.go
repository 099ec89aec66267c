package server

import (
	"errors"
	"unicode/utf8"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

var errMalformed = errors.New("the node is not valid protobuf")

// codec is protobuf, except that it reads only the id and name of the node in
// NodeGroupForNode. That is the commonest RPC, and decoding the node's labels
// and annotations would cost far more than answering it.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, skim := message.(*pb.NodeGroupForNodeRequest)
	if !skim {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	request.Node = &pb.ExternalGrpcNode{}
	wanted := map[protowire.Number]*string{1: &request.Node.ProviderID, 2: &request.Node.Name}
	return eachBytesField(buffer.ReadOnlyData(), func(number protowire.Number, node []byte) error {
		if number != 1 {
			return nil
		}
		return eachBytesField(node, func(number protowire.Number, value []byte) error {
			if field := wanted[number]; field != nil {
				// The id may be sent back, and a reply with invalid text fails whole.
				if *field = string(value); !utf8.Valid(value) {
					return errMalformed
				}
			}
			return nil
		})
	})
}

func eachBytesField(message []byte, visit func(protowire.Number, []byte) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return errMalformed
		}
		if kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			if err := visit(number, value); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}
