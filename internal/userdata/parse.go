package userdata

import "errors"

// Parse reads user data whose outer base64 has been removed. Data with no
// known bootstrap gives FamilyUnknown and no error. An error means that the
// data is damaged or past a limit, so nothing about the node is known.
func Parse(data []byte) (Settings, error) {
	if len(data) == 0 {
		return Settings{}, nil
	}
	return Settings{}, errors.New("reading user data is not implemented")
}
