package awssim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Price is what an instance type costs each hour, with Linux.
type Price struct {
	OnDemand float64
	// Spot is by zone.
	Spot map[string]float64
}

// stockPrices are illustrative: near us-east-1's, with Spot at 36% to 44%.
func stockPrices() map[string]Price {
	prices := map[string]Price{}
	for name, hourly := range map[string]float64{
		"t3.medium": 0.0416, "m5.large": 0.096, "m5.xlarge": 0.192, "m5.2xlarge": 0.384, "m5a.large": 0.086, "m5a.xlarge": 0.172,
		"m6i.large": 0.096, "m6i.xlarge": 0.192, "m6a.xlarge": 0.1728, "c5.xlarge": 0.17, "r5.xlarge": 0.252, "g5.xlarge": 1.006,
	} {
		price := Price{hourly, map[string]float64{}}
		for i, zone := range stockZones() {
			price.Spot[zone.Name] = hourly * (0.36 + 0.04*float64(i))
		}
		prices[name] = price
	}
	return prices
}

// SetPrice adds or replaces an instance type's prices.
func (s *Sim) SetPrice(instanceType string, price Price) {
	defer s.enter()()
	s.prices[instanceType] = price
}

func (s *Sim) describeSpotPrices(f form) (any, error) {
	type item struct {
		Type    string `xml:"instanceType"`
		Zone    string `xml:"availabilityZone"`
		Product string `xml:"productDescription"`
		Price   string `xml:"spotPrice"`
		At      string `xml:"timestamp"`
	}
	var reply struct {
		Items []item `xml:"spotPriceHistorySet>item"`
		// EC2 ends this listing with an empty token, not an absent one.
		NextToken string `xml:"nextToken"`
	}
	for _, name := range f.list("InstanceType", "") {
		for zone, price := range s.prices[name].Spot {
			reply.Items = append(reply.Items, item{name, zone, "Linux/UNIX", fmt.Sprintf("%f", price), s.now.UTC().Format(time.RFC3339)})
		}
	}
	return reply, nil
}

func (s *Sim) serveProducts(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Filters []struct{ Field, Value string }
	}
	var reply struct{ PriceList []string }
	err := s.call(r.Context(), "pricing:GetProducts", func() error {
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return invalid("%v", err)
		}
		for _, name := range slices.Sorted(maps.Keys(s.prices)) {
			attributes := map[string]string{"instanceType": name, "regionCode": Region, "operatingSystem": "Linux"}
			matches := true
			for _, filter := range request.Filters {
				if value, modelled := attributes[filter.Field]; modelled && value != filter.Value {
					matches = false
				}
			}
			if matches {
				reply.PriceList = append(reply.PriceList, fmt.Sprintf(
					`{"product":{"attributes":{"instanceType":%q}},"terms":{"OnDemand":{"A":{"priceDimensions":{"A.1":{"pricePerUnit":{"USD":"%.10f"}}}}}}}`,
					name, s.prices[name].OnDemand))
			}
		}
		return nil
	})
	writeJSON(w, reply, err)
}
