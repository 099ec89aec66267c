package awsapi

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
)

// Product is an instance type with an operating system, which together have a price.
type Product struct {
	InstanceType string
	Windows      bool
}

// pricingRegion is the nearest Region with a Pricing endpoint, or "".
func pricingRegion(region string) string {
	switch area, _, _ := strings.Cut(region, "-"); {
	case strings.HasPrefix(region, "us-gov-"):
		return ""
	case strings.Contains(region, "-iso"), area == "eusc":
		return region
	case area == "cn":
		return "cn-northwest-1"
	case area == "eu":
		return "eu-central-1"
	case area == "ap":
		return "ap-south-1"
	}
	return "us-east-1"
}

// OnDemandPrices gives the hourly price of one product or, if its InstanceType
// is empty, of every type. Prices are in dollars, or yuan in China.
func (c *Client) OnDemandPrices(ctx context.Context, wanted Product) (map[Product]float64, error) {
	if c.pricing == nil {
		return nil, errors.New("this partition has no Pricing endpoint")
	}
	system := "Linux"
	if wanted.Windows {
		system = "Windows"
	}
	in := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2"), MaxResults: aws.Int32(100)}
	for field, value := range map[string]string{
		"regionCode": c.Region(), "instanceType": wanted.InstanceType, "operatingSystem": system, "licenseModel": "No License required",
		"preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand", "tenancy": "Shared",
	} {
		if value != "" {
			in.Filters = append(in.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value})
		}
	}
	prices := map[Product]float64{}
	err := eachPage(ctx, pricing.NewGetProductsPaginator(c.pricing, in), func(page *pricing.GetProductsOutput) {
		for _, entry := range page.PriceList {
			if name, price := readPriceEntry(entry); price > 0 {
				prices[Product{name, wanted.Windows}] = price
			}
		}
	})
	return prices, err
}

// readPriceEntry gives a price of 0 for an entry that has none.
func readPriceEntry(text string) (instanceType string, price float64) {
	var entry struct {
		Product struct{ Attributes struct{ InstanceType string } }
		Terms   struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct{ PricePerUnit map[string]string }
			}
		}
	}
	_ = json.Unmarshal([]byte(text), &entry)
	for _, term := range entry.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			for _, amount := range dimension.PricePerUnit {
				number, _ := strconv.ParseFloat(amount, 64)
				price = max(price, number)
			}
		}
	}
	return entry.Product.Attributes.InstanceType, price
}

// SpotPrices gives each product's present hourly price, by zone.
func (c *Client) SpotPrices(ctx context.Context, products []Product) (map[Product]map[string]float64, error) {
	// Asking from now on gives the prices in force now.
	in := &ec2.DescribeSpotPriceHistoryInput{
		StartTime:           aws.Time(time.Now()),
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)", "Windows", "Windows (Amazon VPC)"},
	}
	for _, product := range products {
		in.InstanceTypes = append(in.InstanceTypes, ec2types.InstanceType(product.InstanceType))
	}
	type pool struct {
		Product
		zone string
	}
	prices, newest := map[Product]map[string]float64{}, map[pool]time.Time{}
	pages := ec2.NewDescribeSpotPriceHistoryPaginator(c.ec2, in, func(o *ec2.DescribeSpotPriceHistoryPaginatorOptions) { o.StopOnDuplicateToken = true })
	err := eachPage(ctx, pages, func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, entry := range page.SpotPriceHistory {
			key := pool{Product{string(entry.InstanceType), strings.HasPrefix(string(entry.ProductDescription), "Windows")}, aws.ToString(entry.AvailabilityZone)}
			price, _ := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64)
			if at := aws.ToTime(entry.Timestamp); price > 0 && !at.Before(newest[key]) {
				if prices[key.Product] == nil {
					prices[key.Product] = map[string]float64{}
				}
				prices[key.Product][key.zone], newest[key] = price, at
			}
		}
	})
	return prices, err
}
