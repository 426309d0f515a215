AWSTemplateFormatVersion: "2010-09-09"
Description: Posts Holdall's events to a URL.

Parameters:
  Url: {Type: String, AllowedPattern: "https://.+"}
  Secret: {Type: String, NoEcho: true, MinLength: 16, Description: Sent as X-Webhook-Secret.}
  HoldallStack: {Type: String, Default: holdall}
  EventBusName: {Type: String, Default: default}

Resources:
  Connection:
    Type: AWS::Events::Connection
    Properties:
      AuthorizationType: API_KEY
      AuthParameters:
        ApiKeyAuthParameters: {ApiKeyName: X-Webhook-Secret, ApiKeyValue: !Ref Secret}

  Destination:
    Type: AWS::Events::ApiDestination
    Properties:
      ConnectionArn: !GetAtt Connection.Arn
      HttpMethod: POST
      InvocationEndpoint: !Ref Url

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: events.amazonaws.com}}]
      Policies:
        - PolicyName: post
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "events:InvokeApiDestination", Resource: !GetAtt Destination.Arn}]

  Undelivered:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  UndeliveredPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Undelivered]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Undelivered.Arn
            Condition: {ArnEquals: {aws:SourceArn: !GetAtt Rule.Arn}}

  Rule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: !Ref EventBusName
      EventPattern: {source: [!Ref HoldallStack]}
      Targets:
        - Id: webhook
          Arn: !GetAtt Destination.Arn
          RoleArn: !GetAtt Role.Arn
          DeadLetterConfig: {Arn: !GetAtt Undelivered.Arn}
