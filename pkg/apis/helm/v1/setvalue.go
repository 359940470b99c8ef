package v1

import "encoding/json"

// SetValue is a string or an integer of any size.
// Kubernetes' own int-or-string type holds 32 bits, and one larger number would stop a whole list from decoding.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
type SetValue struct {
	// Text is the string, or the integer's digits.
	Text string `json:"-"`
	// IsNumber tells 123 from "123".
	IsNumber bool `json:"-"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *SetValue) UnmarshalJSON(data []byte) error {
	*v = SetValue{}
	if json.Unmarshal(data, &v.Text) == nil {
		return nil
	}
	var number json.Number
	if err := json.Unmarshal(data, &number); err != nil {
		return err
	}
	*v = SetValue{Text: number.String(), IsNumber: true}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (v SetValue) MarshalJSON() ([]byte, error) {
	if v.IsNumber {
		return json.Marshal(json.Number(v.Text))
	}
	return json.Marshal(v.Text)
}
